# The benchmark; docs/performance.md explains it. "run" and "wide" expect the
# environment of scripts/with-postgres.

include ../src/client/flags.mk

options = $(if $(ROWS),--rows $(ROWS)) $(SECONDS:%=--seconds %) $(ROUNDS:%=--rounds %) \
	$(SCALE:%=--scale %) $(SIDE:%=--side %)

LOAD_OBJS := $(patsubst load/%.c,build/%.o,$(sort $(wildcard load/*.c)))

all: build/load build/library

build/%.o: load/%.c | build
	$(COMPILE) $(PQ_CFLAGS) -c -o $@ $<

build/library.o: library/main.c | build
	$(COMPILE) -c -o $@ $<

build/load: $(LOAD_OBJS)
	$(LINK) -o $@ $^ $(PQ_LIBS) -lnghttp2 -lm

build/library: build/library.o build/buffer.o $(STATIC_LIBRARY)
	$(LINK) -o $@ $^ $(PQ_LIBS)

$(STATIC_LIBRARY): $(wildcard $(CLIENT)/*.[ch])
	@$(MAKE) --silent --no-print-directory -C $(CLIENT) all

build:
	mkdir $@

run: all
	@python3 -B -m harness main $(options)

wide: all
	@python3 -B -m harness wide $(options)

clean:
	rm -rf build

.PHONY: all run wide clean

-include $(wildcard build/*.d)
