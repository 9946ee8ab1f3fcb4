"""Approval policy: decide from the mode and rules whether to allow, ask or deny. Has no side effects."""
