# Included by the Makefile. Both targets download SmolLM2-135M-Instruct.

.PHONY: test-converted bench-convert

test-converted: $(FRAMEWORKS)/.for-converted ## Load converted checkpoints in transformers, beside llmcompressor's
	$(FRAMEWORKS)/bin/python -m pytest tests/converted $(ARGS)

bench-convert: $(FRAMEWORKS)/.for-converted ## Time opyard convert beside llmcompressor
	$(FRAMEWORKS)/bin/python -m benchmarks.convert $(ARGS)
