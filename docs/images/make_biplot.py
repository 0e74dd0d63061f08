"""Draws the README's picture. Run it as: python docs/images/make_biplot.py"""

from pathlib import Path

import psycopg

import madpca
from madpca.demo import load_penguins

with madpca.embedded() as db, psycopg.connect(db.dsn, autocommit=True) as connection:
    load_penguins(connection)
    model = db.fit("penguins", "penguins", exclude=["year"], scale=True)
    chart = model.plot_scores("penguins", color="species", n_outliers=0)
    chart.title.text = "Palmer penguins on their first two components"
    chart.title.subtitle = "Scores and loadings of four scaled measurements"
    chart.save(Path(__file__).with_name("biplot.png"))
