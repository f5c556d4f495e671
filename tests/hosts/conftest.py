import pytest

pytest.register_assert_rewrite("tests.hosts.speech_cases", "tests.hosts.vector_cases")
