"""Sphinx's settings for the site. From the repository's root:

    sphinx-build --conf-dir docs . build/site

The root is the source folder, so that a page's links are the same on the site as in the
repository. A link to a source file or an example becomes a copy of that file.
"""

from importlib import metadata

project = "Saiten"
release = metadata.version("saiten")

extensions = ["myst_parser"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
smartquotes = False  # which would print the two hyphens of a flag as a dash
highlight_language = "text"
suppress_warnings = ["misc.highlighting_failure"]  # JSONL and CSV are shown as plain text

html_theme = "furo"
html_title = f"Saiten {release}"
html_static_path = ["site/site.css"]
html_css_files = ["site.css"]
html_extra_path = ["site/index.html"]
html_copy_source = False
html_show_copyright = False
