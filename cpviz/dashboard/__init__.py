"""The dashboard: the only package that imports Streamlit. A page starts with `shell.page`."""
