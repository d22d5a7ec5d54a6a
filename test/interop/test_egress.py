"""The client opens a controlled Session and updates its policy. The container has no network, so lookups tell."""

import pytest
from a13n_envd_client.eip import v1 as eip

from carriers import PATIENCE_SECONDS
from host import Host, open_host, refused
from targets import Image

pytestmark = pytest.mark.egress

ENABLE = ("--cap-add=SYS_ADMIN", "--cap-add=NET_ADMIN", "--env=A13N_ENVD_EGRESS_ENABLED=true")
RESOLVABLE = "for name in a.test b.test; do getent hosts $name >/dev/null && echo $name; done; true"


def has_egress() -> bool:
    return hasattr(eip, "EgressPolicy")


def allowing(*hosts: str) -> "eip.AllowlistDestinations":
    return eip.AllowlistDestinations(mode="allowlist", hosts=hosts)


@pytest.mark.skipif(not has_egress(), reason="this release of the client has no egress")
async def test_a_controlled_session_follows_its_policy_as_it_changes(image: Image) -> None:
    secret = eip.EgressSecret(env="TOK", value="hunter2", inject_hosts=("a.test",))
    policy = eip.EgressPolicy(destinations=allowing("A.test"), secrets=(secret,))
    # Not optional, so that it asks the same of every dialect.
    async with image.connect(*ENABLE, "--env=A13N_ENVD_EGRESS_MODE=controlled") as device:
        host = Host(await device.open_session(egress=policy, readiness_timeout=PATIENCE_SECONDS))
        first = host.session.descriptor.egress
        assert first is not None
        assert (first.revision, first.destinations) == (1, allowing("a.test"))
        assert await host.output("echo $TOK") == first.secrets[0].sentinel != secret.value
        assert await host.output(RESOLVABLE) == "a.test"

        update = eip.EgressUpdateParams(expected_revision=1, destinations=allowing("b.test"), remove_secrets=("TOK",))
        second = (await host.client.egress_update(update)).egress
        assert second == eip.EgressStatus(revision=2, destinations=allowing("b.test"), secrets=())
        assert await host.output("echo ${TOK-unset}") == "unset"
        assert await host.output(RESOLVABLE) == "b.test"
        with refused(eip.ErrorType.CONFLICT):
            await host.client.egress_update(update)


@pytest.mark.skipif(has_egress(), reason="this release of the client can send a policy")
async def test_a_client_without_egress_gets_a_confined_session(image: Image) -> None:
    async with image.connect(*ENABLE) as device:
        host = await open_host(device)
        assert await host.output("cat /proc/1/comm") == "envd-worker"
