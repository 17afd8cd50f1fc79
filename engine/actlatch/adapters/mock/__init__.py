"""The mock adapter."""

from actlatch.adapters.mock.adapter import ForgetfulMock, MockAdapter, MockCall

__all__ = ["ForgetfulMock", "MockAdapter", "MockCall"]
