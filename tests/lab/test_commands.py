import csv
import json

import pytest
from click.testing import CliRunner

from trustveil.cli.commands import lab
from trustveil.cluster.generated import generate_events, generate_ratings
from trustveil.errors import InvalidInput


@pytest.fixture(scope="module")
def ratings_file(tmp_path_factory):
    ratings, _ = generate_ratings(240, 80)
    cells = zip(ratings.user_index, ratings.item_index, ratings.values, strict=True)
    path = tmp_path_factory.mktemp("lab") / "ratings.csv"
    path.write_text("".join(f"u{user};i{item};{value}\n" for user, item, value in cells))
    return path


def run(command, *arguments, code=0):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.mark.parametrize("engine", ["model", "trust", "neighbours"])
def test_evaluate_puts_an_engine_beside_its_baselines(ratings_file, engine):
    result = run(lab.evaluate, ratings_file, "--engine", engine, "--folds", 2, "--json")
    found = json.loads(result.stdout)
    others = found["baselines"]
    assert others["no_privacy"]["mae"] < found["mae"] < others["user_mean"]["mae"]
    assert found["mae"] == pytest.approx(sum(fold["mae"] for fold in found["folds"]) / 2)
    assert found["ndcg_over_popularity"] == found["ndcg"] / others["popularity"]["ndcg"]
    assert found["tested"] == len(ratings_file.read_text().splitlines())


def test_evaluate_takes_a_test_file_and_settings_and_repeats_itself(ratings_file, tmp_path):
    lines = ratings_file.read_text().splitlines(keepends=True)
    (tmp_path / "train.csv").write_text("".join(lines[::2]))
    (tmp_path / "test.csv").write_text("".join(lines[1::2]))
    (tmp_path / "c.toml").write_text("[model]\nepsilon = 0.01\n")
    given = tmp_path / "train.csv", "--test", tmp_path / "test.csv", "--config", tmp_path / "c.toml"
    result = run(lab.evaluate, *given)
    table = {row["figure"]: row for row in csv.DictReader(result.stdout.splitlines())}
    assert (
        float(table["coverage"]["model"])
        == float(table["coverage"]["alone"])
        < float(table["coverage"]["no privacy"])
    )
    assert "users" in result.stderr
    assert run(lab.evaluate, *given).stdout == result.stdout
    assert "--test takes the place" in run(lab.evaluate, *given, "--folds", 3, code=2).stderr


def test_audit_attacks_the_chosen_preset(ratings_file):
    standard, paper = (
        json.loads(run(lab.audit, ratings_file, "--preset", preset, "--json").stdout)["attacks"]
        for preset in ("standard", "paper")
    )
    assert standard["nearest_value"]["result"] < paper["nearest_value"]["result"]


def test_the_trust_experiments_show_that_noise_costs_accuracy(ratings_file, tmp_path):
    run(lab.reproduce, "trust", ratings_file, "--out", tmp_path / "r.html")
    twin = json.loads((tmp_path / "r.json").read_text())
    verdicts = {claim["paper"]: claim["verdict"] for claim in twin["claims"]}
    assert verdicts["More noise costs accuracy."] == "agrees"
    assert not any("0.7994" in claim for claim in verdicts), "that figure is for MovieLens only"
    assert twin["figures"]["standard_preset"]["maes"] < twin["figures"]["optimum"]["maes"]


def test_the_hierarchy_experiments_show_that_extreme_values_cost_most(ratings_file, tmp_path):
    run(lab.reproduce, "hierarchy", ratings_file, "--out", tmp_path / "r.html")
    errors = json.loads((tmp_path / "r.json").read_text())["figures"]["obfuscated"]
    paper, engine = errors["paper"], errors["engine"]
    assert paper["negative"][-1] > paper["distribution"][-1] > paper["distribution"][0]
    assert engine["negative"][-1] < paper["negative"][-1]


def test_a_report_that_could_not_be_written_is_refused_before_the_work(ratings_file, tmp_path):
    assert ".html" in run(lab.tune, ratings_file, "--out", tmp_path / "r.json", code=2).stderr


@pytest.mark.parametrize("command", [lab.evaluate, lab.audit], ids=["evaluate", "audit"])
def test_a_table_that_could_not_be_written_is_refused_before_the_work(command, tmp_path):
    (tmp_path / "empty.csv").touch()
    with pytest.raises(InvalidInput, match="end the name with"):
        run(command, tmp_path / "empty.csv", "--out", tmp_path / "r.pdf")


@pytest.mark.parametrize("liked", ["40", "nan"])
def test_a_hit_must_be_a_possible_rating(ratings_file, liked):
    with pytest.raises(InvalidInput, match="outside the rating scale, 1 to 5"):
        run(lab.evaluate, ratings_file, "--liked", liked)


@pytest.fixture(scope="module")
def event_files(tmp_path_factory):
    (events, items), folder = generate_events(360, 80), tmp_path_factory.mktemp("events")
    columns = (events.user_index, events.item_index, events.kind_index, events.times)
    lines = [
        f"u{u},{items.ids[i]},{events.kinds[k]},{t}" for u, i, k, t in zip(*columns, strict=True)
    ]
    (folder / "events.csv").write_text("\n".join(["user,item,kind,time", *lines]))
    genres = zip(items.ids, items.attributes["genres"], strict=True)
    lines = [f"{item},{'|'.join(values)}" for item, values in genres]
    (folder / "items.csv").write_text("\n".join(["item,genres", *lines, "unseen,Drama"]))
    return (
        "--events",
        folder / "events.csv",
        "--items",
        folder / "items.csv",
        "--attribute",
        "genres",
    )


def test_evaluate_shows_on_events_what_joining_is_worth_to_small_members(event_files):
    found = json.loads(run(lab.evaluate, *event_files, "--members", 12, "--json").stdout)
    methods = found["methods"]
    assert found["members"] == 12 and found["ndcg"] == methods["sums"]["ndcg"]
    assert methods["alone"]["over_alone"] == 1 < methods["pooled"]["over_alone"]
    assert (
        0 < methods["pairs"]["gain_low"] < methods["pairs"]["gain"] < methods["pairs"]["gain_high"]
    )


def test_evaluate_splits_events_by_time_or_file_and_says_when_no_network_can_form(event_files):
    result = run(lab.evaluate, *event_files, "--members", 2, "--by-time")
    table = {row["figure"]: row for row in csv.DictReader(result.stdout.splitlines())}
    assert table["ndcg"]["home"] == table["ndcg"]["pairs"] and "too few" in result.stderr
    with pytest.raises(InvalidInput, match="new items to test on"):
        run(lab.evaluate, *event_files, "--test", event_files[1])
    with pytest.raises(InvalidInput, match="360 users cannot be dealt among 361"):
        run(lab.evaluate, *event_files, "--members", 361)
    assert "need --engine" in run(lab.evaluate, *event_files, "--engine", "trust", code=2).stderr


@pytest.mark.rule("R19")
def test_audit_reads_users_back_from_plain_ease_and_hardly_from_a_peer(event_files):
    attacks = json.loads(run(lab.audit, *event_files, "--json").stdout)["attacks"]
    names = [f"read_back_{count}_accounts" for count in (0, 2, 10)]
    assert list(attacks) == [*names, "all_candidates", "one_candidate", "before_and_after_erasure"]
    assert all(attacks[name]["result"] < attacks[name]["control"] / 2 for name in names)
