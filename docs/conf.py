"""Sphinx settings: `make docs` builds the site from the same Markdown that GitHub shows.

The pages hold no Sphinx syntax. The site's front page is README.md, its menu is made from the
README's tables of pages, and the docstrings of the Python API are added to docs/api.md here.
"""

import re
import shutil
from pathlib import Path

import shearlike

project = "shearlike"
author = "The shearlike developers"
release = shearlike.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "data/**.md", "tests/data/README.md"]
exclude_patterns = [".*", "output", "src"]

myst_enable_extensions = ["html_image"]
myst_heading_anchors = 4
default_role = "code"
highlight_language = "none"
smartquotes = False  # it would turn the -- of `section--name` and of flags into a dash

autodoc_typehints = "none"  # the docstrings give the types, with their shapes
autodoc_member_order = "bysource"
# These keep two parameters that share a description together, and list attributes in the same way.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"shearlike {release}"
html_theme_options = {"light_css_variables": {"code-font-size": "72%"}}  # 100 columns fit
html_show_copyright = False
html_copy_source = False

# Methods that one part of the library offers to another, and that users have no need of.
INTERNAL = re.compile(
    r"check\w*|with_(?!mock_as_data)\w+|stages|of_row|problem|outcomes|set_fit|log_ratio|compress"
    r"|log_likelihood_of_residuals|columns_for|relabelled|stretched|has_shear_spectra|file_name"
    r"|typical_\w+|relative_error|quadrature|highest_multipole|marginals|standardises|axes"
    r"|count|index|add_note"
)


def menu(readme):
    """A table of contents for each of the README's tables of pages, under that table's heading."""
    contents = []
    for heading, rows in re.findall(r"^\| (\w+) \|.*\n\|[-|]+\n((?:\| \[.*\n)+)", readme, re.M):
        pages = re.findall(r"^\| \[(.*?)\]\(([^)#]*)\.md\)", rows, re.M)
        entries = "".join(f"{title} <{page}>\n" for title, page in pages)
        contents += [f"```{{toctree}}\n:hidden:\n:caption: {heading}\n\n{entries}```"] * bool(pages)
    return "\n\n".join(contents)


def docstrings():
    """The autodoc directive for each public name."""
    directives = [
        f".. autoclass:: shearlike.{name}\n   :members:\n   :inherited-members:"
        if isinstance(getattr(shearlike, name), type)
        else f".. autofunction:: shearlike.{name}"
        for name in shearlike.__all__
    ]
    body = "\n\n".join(directives).replace(":members:", ":members:\n   :special-members: __call__")
    return f"## Every name\n\n```{{eval-rst}}\n{body}\n```"


def complete_page(app, name, source):
    if name == root_doc:
        source[0] += f"\n\n{menu(source[0])}\n"
    elif name == "docs/api":
        names = "|".join(shearlike.__all__)
        linked = re.sub(rf"`({names})`", r"{py:obj}`~shearlike.\1`", source[0])
        source[0] = f"{linked}\n{docstrings()}\n"
    elif name.endswith("/README"):  # notes on data files, which pages link to
        source[0] = f"---\norphan: true\n---\n{source[0]}"


def skip_member(app, what, name, member, skip, options):
    is_field = (getattr(member, "__doc__", "") or "").startswith("Alias for field")
    return True if is_field or INTERNAL.fullmatch(name) else None


def write_index(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", complete_page)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("build-finished", write_index)
