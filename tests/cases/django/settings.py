"""A Django project with the framework's own applications, and a small one beside them."""

import os

SECRET_KEY = "only for tests"
USE_TZ = True
SITE_ID = 1
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": os.environ["BLOG_HOST"],
        "NAME": "blog",
        "USER": "postgres",
    }
}
INSTALLED_APPS = [
    f"django.contrib.{name}"
    for name in ("auth", "contenttypes", "sessions", "sites", "flatpages", "redirects", "postgres")
] + ["blog"]
