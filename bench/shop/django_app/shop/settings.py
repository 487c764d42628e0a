"""The benchmark writes release.json into each release."""

import json
from pathlib import Path

RELEASE = json.loads((Path(__file__).resolve().parents[1] / "release.json").read_text())

SECRET_KEY = "unused"
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", **RELEASE["database"]}}
if RELEASE["front"] == "tasks":
    TASKS = {"default": {"BACKEND": "queen.supervisor.django.Backend", "QUEUES": ["default", "paused"]}}
