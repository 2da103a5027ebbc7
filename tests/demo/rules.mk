.PHONY: demo

demo: all
	$(Q)tests/demo/demo.sh $(BUILD)/itrace
