# libetcdwatch, shared and static.

include flags.mk

VERSION := $(shell sed -n 's/^.define ETCDWATCH_VERSION "\(.*\)"/\1/p' etcdwatch.h)
SONAME = libetcdwatch.so.1
OBJS := $(patsubst %.c,%.o,$(sort $(wildcard *.c))) codec.o

vpath codec.c $(PACKED)

all: libetcdwatch.a libetcdwatch.so

%.o: %.c
	$(COMPILE) $(PQ_CFLAGS) -fPIC -fvisibility=hidden -c -o $@ $<

libetcdwatch.a: $(OBJS)
	rm -f $@
	$(AR) rcs $@ $^

# Never unloaded, because a thread that is still connecting may outlive its object.
$(SONAME): $(OBJS)
	$(LINK) -shared -Wl,-soname,$@ -Wl,-z,nodelete -o $@ $^ $(PQ_LIBS)

libetcdwatch.so: $(SONAME)
	ln -sf $< $@

install: all
	install -d '$(DESTDIR)$(PREFIX)/include/etcdwatch' '$(DESTDIR)$(LIBDIR)/pkgconfig'
	install -m 644 etcdwatch.h '$(DESTDIR)$(PREFIX)/include'
	install -m 644 etcdwatch/*.h '$(DESTDIR)$(PREFIX)/include/etcdwatch'
	install -m 644 libetcdwatch.a $(SONAME) '$(DESTDIR)$(LIBDIR)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libetcdwatch.so'
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(VERSION)|' \
		-e 's|@PQ_LIBS@|$(strip $(PQ_LIBS))|' libetcdwatch.pc.in \
		>'$(DESTDIR)$(LIBDIR)/pkgconfig/libetcdwatch.pc'
	chmod 644 '$(DESTDIR)$(LIBDIR)/pkgconfig/libetcdwatch.pc'

uninstall:
	rm -rf '$(DESTDIR)$(PREFIX)/include/etcdwatch'
	rm -f '$(DESTDIR)$(PREFIX)/include/etcdwatch.h' \
		$(foreach file,libetcdwatch.a libetcdwatch.so $(SONAME) pkgconfig/libetcdwatch.pc, \
			'$(DESTDIR)$(LIBDIR)/$(file)')

clean:
	rm -f *.o *.d libetcdwatch.a libetcdwatch.so $(SONAME)

.PHONY: all install uninstall clean

-include $(OBJS:.o=.d)
