"""Pictures and pages. matplotlib and jinja2 are imported only here."""
