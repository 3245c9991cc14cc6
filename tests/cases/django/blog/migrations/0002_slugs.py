from django.db import migrations, models
from django.db.models.functions import Cast


def fill_slugs(apps, editor):
    apps.get_model("blog", "Post").objects.update(slug=Cast("id", models.TextField()))


class Migration(migrations.Migration):
    dependencies = [("blog", "0001_posts")]
    operations = [
        migrations.AddField("Post", "draft", models.BooleanField(default=True)),
        migrations.AddField("Post", "slug", models.CharField(max_length=50, null=True)),
        migrations.RunPython(fill_slugs, migrations.RunPython.noop),
        migrations.AlterField("Post", "slug", models.CharField(max_length=50, unique=True)),
        migrations.AlterField("Post", "stars", models.PositiveIntegerField()),
    ]
