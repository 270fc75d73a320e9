"""Networks and their parts. They import only torch and MONAI, and all of them script."""
