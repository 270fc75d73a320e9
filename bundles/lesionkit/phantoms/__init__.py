"""Generated cohorts to try the bundles on. A score on them says nothing about real scans."""
