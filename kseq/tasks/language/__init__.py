"""Language modelling, for next-word suggestions and continuations: `LanguageModel`."""
