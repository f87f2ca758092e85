"""Sums of scores over neighbouring times, for HAC, DK and the Durbin-Watson test."""
