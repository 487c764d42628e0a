from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Hypothesis also draws constants from the project's loaded modules, and which are loaded depends on the tests
# that a worker ran before. It has no setting for this. test_examples.py fails if the name changes.
providers.is_local_module_file = lambda path: False
