.PHONY: test-torch demo-model bench-models

test-torch: $(FRAMEWORKS)/.for-torch $(OPENCL_VENDORS) ## Test the PyTorch device, with OpInfo and real models (needs micromamba, g++ and 1.5 GB of downloads)
	OCL_ICD_VENDORS="$(abspath $(OPENCL_VENDORS))" \
		$(FRAMEWORKS)/bin/python -m pytest tests/torch $(ARGS)

demo-model: $(FRAMEWORKS)/.installed ## Run SmolLM2 on a simulated chip that has no kernels yet (downloads 270 MB)
	$(FRAMEWORKS)/bin/python examples/run_model.py $(ARGS)

bench-models: $(FRAMEWORKS)/.installed ## Time six real models through the PyTorch device (downloads 1.5 GB)
	$(FRAMEWORKS)/bin/python -m benchmarks.models $(ARGS)
