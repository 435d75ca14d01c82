"""The JAX plugin, in real JAX processes. The conformance tests rerun some on other versions."""
