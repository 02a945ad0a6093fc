# Included by the Makefile. The targets download SmolLM2-135M-Instruct.

.PHONY: test-converted bench-convert bench-scaled

test-converted: $(FRAMEWORKS)/.for-converted ## Load converted checkpoints in transformers, beside llmcompressor's
	$(FRAMEWORKS)/bin/python -m pytest tests/converted $(ARGS)

bench-convert: $(FRAMEWORKS)/.for-converted ## Time opyard convert beside llmcompressor
	$(FRAMEWORKS)/bin/python -m benchmarks.convert $(ARGS)

bench-scaled: $(FRAMEWORKS)/.for-converted ## Time scaled_matmul, or with ARGS="--model NAME" a quantized model
	$(FRAMEWORKS)/bin/python -m benchmarks.scaled_matmul $(ARGS)
