"""Runs ahead of PyInstaller's bootstrap, which deletes VIRTUAL_ENV. release/bundled.py puts it back."""

import os

if "VIRTUAL_ENV" in os.environ:
    os.environ["_PYI_KEPT_VIRTUAL_ENV"] = os.environ["VIRTUAL_ENV"]
