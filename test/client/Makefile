# The library's test cases, in one program that test/t/1*.pl runs.
#
# It compiles its own copy of the library, so that the cases always run under sanitizers.
# SANITIZE=thread looks for data races instead.

include ../../src/client/flags.mk

SANITIZE ?= address,undefined
CHECKED = -O1 -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer

OBJS := $(patsubst %.c,%.o,$(sort $(wildcard *.c))) \
	$(patsubst $(CLIENT)/%.c,library-%.o,$(sort $(wildcard $(CLIENT)/*.c))) codec.o

vpath codec.c $(PACKED)

all: cases

cases: $(OBJS)
	$(LINK) $(CHECKED) -o $@ $^ $(PQ_LIBS)

%.o: %.c
	$(COMPILE) $(PQ_CFLAGS) $(CHECKED) -c -o $@ $<

library-%.o: $(CLIENT)/%.c
	$(COMPILE) $(PQ_CFLAGS) $(CHECKED) -c -o $@ $<

clean:
	rm -f *.o *.d cases

.PHONY: all clean

-include $(OBJS:.o=.d)
