"""A PACS export: its series by their headers, the rules that MONAI Deploy shares, and its manifest."""
