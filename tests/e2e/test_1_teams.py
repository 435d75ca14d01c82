"""Namespaces in teams, with the tokens that the operator makes for them."""

from e2e.kube import name_of, until
from e2e.workers import Team

RULES = {"builds": "ci", "vision": "own", "speech": "own"}


def test_namespaces_are_kept_apart_but_for_what_they_read(kube, release, training, hosts):
    teams = [Team.create(kube, name, {"team": rule}) for name, rule in RULES.items()]
    for name in RULES:
        release.admits(name)
    ci, vision, speech, teamless = (team.start(hosts[0])[0] for team in [*teams, training])
    for worker in (ci, vision, speech):
        until(worker.whereabouts, "the nodes know the token", timeout=180)

    ci.put("of-ci", b"value"), vision.put("of-vision", b"value")

    assert [it.status()["team"] for it in (ci, vision, teamless)] == ["ci", "vision", "default"]
    assert [it.get("of-ci") for it in (vision, speech, teamless)] == [b"value", b"value", None]
    assert [it.get("of-vision") for it in (ci, speech, teamless)] == [None] * 3
    in_a_node = ("exec", "-n", release.namespace, name_of(release.pods("stable")[0]), "--")

    def seen_in_a_node():
        status = kube(*in_a_node, "tpucache", "status", "--json").json()
        return {team["name"] for team in status["teams"]}

    until(lambda: seen_in_a_node() >= {"ci", "vision", "speech"}, "all have shares", timeout=180)
    assert "admin" in teamless.run("tpucache", "recover", "--yes", expect=3).stderr
    ci.run("tpucache", "rm", "of-ci"), vision.run("tpucache", "rm", "of-vision")
