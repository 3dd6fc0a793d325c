# What the `kafka` feature builds with, and openssl for the broker's certificate. java.sh brings
# the broker.
debian g++ make pkg-config libssl-dev zlib1g-dev openssl
