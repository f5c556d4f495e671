import pytest

pytest.register_assert_rewrite("tests.hosts.speech_cases")
