import pytest

from tests.support.year import Year
from trustveil.cluster.generated import generate_ratings


@pytest.mark.slow
@pytest.mark.rule("R6")
def test_a_year_keeps_every_user_within_their_budget_while_the_model_improves(start_cluster):
    ratings, _ = generate_ratings(2000, 100)
    year = Year(ratings)
    settings = {
        "model": {"new_ratings": 2, "trainings": 3}
    }  # So that many users run into the limit.
    cluster = start_cluster(items=year.first_items(), scale=ratings.scale, settings=settings)
    months = list(year.run(cluster, days_at_once=10))
    assert len(months) == 12
    assert all(month.mae < month.own_mean_mae for month in months)
    assert sum(month.joined > 0 for month in months) >= 6
    assert months[-1].mae < months[0].mae
    budgets = year.budgets(cluster.client, limit=200)
    assert max(month.most_spent for month in months) == budgets[0].epsilon_lifetime == 8
    assert {each.trainings for each in budgets} >= {1, 2, 3}
    assert max(each.trainings for each in budgets) == 3
