# From the top of the checkout: docker build -f deploy/container/Dockerfile -t tailrace .
FROM debian:13-slim AS build
WORKDIR /source
COPY deploy/install deploy/packages deploy/
RUN deploy/install --without-dpdk
COPY . .
RUN deploy/build build -DTAILRACE_DPDK=OFF -DCMAKE_BUILD_TYPE=Release tailrace \
    && DESTDIR=/image cmake --install build --strip \
    && ldd build/tailrace | awk '/=>/ { print $3 }' | xargs realpath | xargs dpkg --search \
        | cut -d: -f1 | sort -u >/libraries

FROM debian:13-slim
COPY --from=build /libraries /tmp/libraries
RUN apt-get -qq update \
    && xargs apt-get -qq install --no-install-recommends ca-certificates postgresql-client </tmp/libraries \
    && rm -r /tmp/libraries /var/lib/apt/lists/* \
    && groupadd --gid 7400 tailrace \
    && useradd --uid 7400 --gid 7400 --home-dir /var/lib/tailrace tailrace \
    && install -d -o tailrace -g tailrace /var/lib/tailrace
COPY --from=build /image/usr/local /usr/local
RUN ldconfig
USER 7400:7400
WORKDIR /var/lib/tailrace
EXPOSE 7400/udp 7400/tcp 9400/tcp
ENTRYPOINT ["tailrace"]
CMD ["run", "--yes"]
