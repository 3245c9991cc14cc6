from django.db import migrations, models


def write_posts(apps, editor):
    author = apps.get_model("auth", "User").objects.create(username="editor")
    post = apps.get_model("blog", "Post")
    post.objects.bulk_create(post(title=f"Post {n}", stars=str(n), author=author) for n in range(99))


class Migration(migrations.Migration):
    dependencies = [("auth", "0012_alter_user_first_name_max_length")]
    operations = [
        migrations.CreateModel(
            "Post",
            [
                ("id", models.AutoField(primary_key=True)),
                ("title", models.CharField(max_length=20)),
                ("stars", models.CharField(max_length=3)),
                ("author", models.ForeignKey("auth.User", models.CASCADE)),
            ],
        ),
        migrations.RunPython(write_posts, migrations.RunPython.noop),
    ]
