"""Ways of showing an estimate. They only read it."""
