from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.operations import AddIndexConcurrently, TrigramExtension
from django.db import migrations


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("blog", "0003_articles")]
    operations = [
        TrigramExtension(),
        AddIndexConcurrently(
            "Article", GinIndex(name="search", fields=["headline"], opclasses=["gin_trgm_ops"])
        ),
    ]
