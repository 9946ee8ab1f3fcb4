"""Operations on saved runs: search, replay, import and export."""
