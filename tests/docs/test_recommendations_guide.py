from tests.support.manual import steps


def test_a_sites_own_code_through_the_client_and_raw_grpc(run):
    *working, stop = steps("docs/guides/recommendations.md")
    printed = run([*working, *steps("docs/reference/rpc.md"), stop])
    assert "'prediction':" in printed
    assert "recommendations {" in printed
