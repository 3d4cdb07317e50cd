"""Operations on arrays, with no file access."""
