"""Operations that have a compiled kernel, each beside its plain equation in torch."""
