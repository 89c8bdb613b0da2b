"""The interfaces of other projects, giving their numbers from any backend's arrays."""

from xpmetrics.compat import antispoof, brush

__all__ = ["antispoof", "brush"]
