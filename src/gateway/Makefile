# etcdwatch-gateway and its manual page.

include flags.mk

GENERATED := $(patsubst %.proto,%.pb-c,$(sort $(wildcard proto/*.proto)))
SOURCES := $(sort $(wildcard *.c net/*.c service/*.c database/*.c))
OBJS := $(SOURCES:.c=.o) $(GENERATED:=.o) \
	$(patsubst ../packed/%.c,packed-%.o,$(sort $(wildcard ../packed/*.c)))

PROGRAM = $(DESTDIR)$(PREFIX)/bin/etcdwatch-gateway
MANUAL = $(DESTDIR)$(PREFIX)/share/man/man1/etcdwatch-gateway.1

all: etcdwatch-gateway etcdwatch-gateway.1

generated: $(GENERATED:=.h)

# A message holds its imports' types, so one changed file makes all anew.
proto/%.pb-c.c proto/%.pb-c.h: proto/%.proto $(wildcard proto/*.proto)
	protoc-c --proto_path=proto --c_out=proto $<

%.o: %.c | generated
	$(COMPILE) $(GATEWAY_CFLAGS) -c -o $@ $<

packed-%.o: ../packed/%.c
	$(COMPILE) $(GATEWAY_CFLAGS) -c -o $@ $<

$(STATIC_LIBRARY): FORCE
	@$(MAKE) --silent --no-print-directory -C $(CLIENT) all

etcdwatch-gateway: $(OBJS) $(STATIC_LIBRARY)
	$(LINK) -o $@ $^ $(GATEWAY_LIBS)

etcdwatch-gateway.1: etcdwatch-gateway ../cli/help-to-man.pl
	perl ../cli/help-to-man.pl ./etcdwatch-gateway >$@

install: all
	install -D -m 755 etcdwatch-gateway '$(PROGRAM)'
	install -D -m 644 etcdwatch-gateway.1 '$(MANUAL)'

uninstall:
	rm -f '$(PROGRAM)' '$(MANUAL)'

clean:
	rm -f *.[od] */*.[od] proto/*.pb-c.[ch] etcdwatch-gateway etcdwatch-gateway.1

.PHONY: all generated install uninstall clean FORCE
.SECONDARY: $(GENERATED:=.c)
.DELETE_ON_ERROR:

-include $(OBJS:.o=.d)
