from django.db import models


class Order(models.Model):
    job = models.TextField()
    product = models.IntegerField()

    class Meta:
        db_table = "orders"


class Stock(models.Model):
    syncs = models.IntegerField()

    class Meta:
        db_table = "stock"
