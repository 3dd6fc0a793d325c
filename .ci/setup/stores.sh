# A Kerberos KDC for HDFS, a FUSE file system, MinIO's client, and Azurite with Azure's SDK.
# java.sh brings HDFS itself.
debian krb5-kdc krb5-admin-server krb5-user libgssapi-krb5-2
debian bindfs openssl
conda minio-client mc
command -v npm >/dev/null || debian nodejs npm
export NODE_PATH=$TOOLS/azurite/node_modules
[ -d "$NODE_PATH/@azure/storage-blob" ] ||
  npm install --silent --no-audit --no-fund --prefix "$TOOLS/azurite" azurite@3.35.0 @azure/storage-blob@12.28.0
export PATH="$PATH:$NODE_PATH/.bin:/usr/sbin"
