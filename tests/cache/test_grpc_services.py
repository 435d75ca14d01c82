"""The standard gRPC services, which let stock tools probe and explore a node."""

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from harness import rpc


@pytest.fixture(params=["addr", "tcp_addr"], ids=["socket", "tcp"])
def channel(request, node):
    with rpc.channel(getattr(node, request.param)) as channel:
        yield channel


def test_health_says_serving(channel):
    for service in ["", rpc.service().full_name]:
        answer = HealthStub(channel).Check(HealthCheckRequest(service=service), timeout=10)
        assert answer.status == HealthCheckResponse.SERVING


def test_reflection_describes_every_call(channel):
    database, expected = ProtoReflectionDescriptorDatabase(channel), rpc.service()

    assert expected.full_name in database.get_services()
    (service,) = database.FindFileContainingSymbol(expected.full_name).service
    assert [method.name for method in service.method] == list(expected.methods_by_name)
