import csv

import pytest

from tests.support.manual import steps
from trustveil.cluster.generated import generate_events


@pytest.mark.extended
def test_from_an_orders_file_to_a_box_on_a_page(run, tmp_path, monkeypatch):
    def save(name, header, rows):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([header.split(), *rows])

    events, listed = generate_events(300, 40)
    products = [f"sku-{at:03}" for at in range(len(listed.ids))]
    orders = zip(events.user_index, events.item_index, strict=True)
    rows = ((f"c-{1000 + user}", products[item], "2026-03-02") for user, item in orders)
    save("orders.csv", "customer_id product_id date", rows)
    rows = (
        (p, f"Pan <{p}>", ("Kitchen", "Kitchen|Gifts", "Garden")[n % 3])
        for n, p in enumerate(products)
    )
    save("products.csv", "product_id title category", rows)
    save("in-stock.csv", "product_id", ([product] for product in products[:30]))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    printed = run(steps("docs/guides/site.md"))
    assert printed.count('{"item":"sku-') == 3 * 4
    assert '"events":1' in printed
    assert printed.count("Pan &lt;sku-") == 4
    assert "['Pan <sku-" in printed
