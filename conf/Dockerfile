# Adds the module and akactl to the official php:apache or wordpress image, or to
# one made from them. From the top of the source tree:
#
#   docker build -f conf/Dockerfile --build-arg BASE=wordpress:apache -t my-wordpress .
ARG BASE=php:apache

# These images have a compiler and make already, for PHP's extensions.
FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
    apache2-dev libssl-dev libnghttp2-dev
COPY . /usr/src/adaptive-keepalive
RUN make -C /usr/src/adaptive-keepalive -j "$(nproc)" DESTDIR=/staged \
    install-module install-akactl

# apache2-bin depends on libssl and libnghttp2, so the image has both already.
FROM ${BASE}
COPY --from=build /staged /
RUN a2enmod adaptive_keepalive
