"""The manual as a site: `nox -s docs` builds it."""

import re

from sphinx.util.nodes import make_refnode

import xpmetrics

project, release = "xpmetrics", xpmetrics.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
templates_path = exclude_patterns = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_preserve_defaults = python_use_unqualified_type_names = True
maximum_signature_line_length = 80
napoleon_use_param = napoleon_use_rtype = False  # so that several names can share an entry

LINKS = {"doi": "https://doi.org/", "arXiv": "https://arxiv.org/abs/"}


def link_sources(app, what, name, thing, options, lines):
    def link(found):
        return f"`{found[0]} <{LINKS[found[1]]}{found[2]}>`__"

    lines[:] = [re.sub(r"(?<!`)\b(doi|arXiv):(\S+)", link, line) for line in lines]


def resolve_in_package(app, env, node, text):
    """A docstring of a submodule may name a function of the package without its prefix."""
    found = env.domains["py"].objects.get(f"xpmetrics.{node['reftarget']}")
    return found and make_refnode(app.builder, node["refdoc"], found.docname, found.node_id, text)


def setup(app):
    app.connect("autodoc-process-docstring", link_sources)
    app.connect("missing-reference", resolve_in_package)
