"""A finished run on new scans."""
