# The etcdwatch command, its manual page and its bash completion.

include ../client/flags.mk

OBJS := $(patsubst %.c,%.o,$(sort $(wildcard *.c)))

PROGRAM = $(DESTDIR)$(PREFIX)/bin/etcdwatch
MANUAL = $(DESTDIR)$(PREFIX)/share/man/man1/etcdwatch.1
COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/etcdwatch

all: etcdwatch etcdwatch.1

%.o: %.c
	$(COMPILE) -c -o $@ $<

$(STATIC_LIBRARY): FORCE
	@$(MAKE) --silent --no-print-directory -C $(CLIENT) all

# libresolv has the C library's base64 functions.
etcdwatch: $(OBJS) $(STATIC_LIBRARY)
	$(LINK) -o $@ $^ $(PQ_LIBS) -ljansson -lresolv

etcdwatch.1: etcdwatch help-to-man.pl
	perl help-to-man.pl ./etcdwatch >$@

install: all
	install -D -m 755 etcdwatch '$(PROGRAM)'
	install -D -m 644 etcdwatch.1 '$(MANUAL)'
	install -D -m 644 completion.bash '$(COMPLETION)'

uninstall:
	rm -f '$(PROGRAM)' '$(MANUAL)' '$(COMPLETION)'

clean:
	rm -f *.o *.d etcdwatch etcdwatch.1

.PHONY: all install uninstall clean FORCE
.DELETE_ON_ERROR:

-include $(OBJS:.o=.d)
