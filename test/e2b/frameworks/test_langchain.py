"""LangChain's own tests of a sandbox, through langchain-e2b."""

import pytest
from e2b import Sandbox
from langchain_e2b import E2BSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests


class TestE2B(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with Sandbox.create(timeout=3600, allow_internet_access=False) as made:
            yield E2BSandbox(sandbox=made)
