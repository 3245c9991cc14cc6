from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("blog", "0002_slugs")]
    operations = [
        migrations.RenameField("Post", "title", "headline"),
        migrations.RenameModel("Post", "Article"),
        migrations.AddField("Article", "editors", models.ManyToManyField("auth.Group")),
        migrations.AlterField("Article", "id", models.BigAutoField(primary_key=True)),
        migrations.RemoveField("Article", "draft"),
    ]
