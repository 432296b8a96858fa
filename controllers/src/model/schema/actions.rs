//! The S3 actions that a gateway knows, spelt as CubeFS v3.5.3 spells them. It drops any other without a word.

macro_rules! actions {
    ($($name:ident)*) => { &[$(concat!("action:oss:", stringify!($name))),*] };
}

pub const ACTIONS: &[&str] = actions!(
    AbortMultipartUpload CompleteMultipartUpload CopyObject CreateBucket CreateMultipartUpload DeleteBucket
    DeleteBucketCors DeleteBucketEncryption DeleteBucketLifecycle DeleteBucketLifecycleConfiguration
    DeleteBucketPolicy DeleteBucketReplicationAction DeleteBucketTagging DeleteBucketWebsite DeleteObject
    DeleteObjectTagging DeleteObjectXAttr DeleteObjects DeletePulicAccessBlock GetBucketAcl GetBucketCors
    GetBucketEncryption GetBucketLifecycle GetBucketLifecycleConfiguration GetBucketLocation GetBucketPolicy
    GetBucketPolicyStatus GetBucketReplicationAction GetBucketRequestPayment GetBucketTagging GetBucketVersioning
    GetBucketWebsite GetFederationToken GetObject GetObjectAcl GetObjectLegalHold GetObjectLockConfiguration
    GetObjectRetention GetObjectTagging GetObjectTorrent GetObjectXAttr GetPublicAccessBlock HeadBucket HeadObject
    ListBuckets ListMultipartUploads ListObjectVersions ListObjectXAttrs ListObjects ListParts OptionsObject
    PostObject PutBucketAcl PutBucketCors PutBucketEncryption PutBucketLifecycle PutBucketLifecycleConfiguration
    PutBucketPolicy PutBucketReplicationAction PutBucketRequestPayment PutBucketTagging PutBucketVersioning
    PutBucketWebsite PutObject PutObjectAcl PutObjectLegalHold PutObjectLockConfiguration PutObjectRetention
    PutObjectTagging PutObjectXAttr PutPublicAccessBlock RestoreObject UploadPart UploadPartCopy
);
