//! Objects written through S3, and read back.

use std::net::SocketAddr;

use adm_rig::cubefs::Bucket;
use adm_rig::eventually;

use crate::cli::patience;
use crate::writer::Writer;

const COUNT: u64 = 12;

pub struct Objects(Bucket);

/// From a few bytes to over a megabyte, since CubeFS stores small and large files differently.
fn content(number: u64) -> Vec<u8> {
    let mut bytes = vec![0; 700 << number];
    fastrand::Rng::with_seed(number).fill(&mut bytes);
    bytes
}

impl Objects {
    /// Makes a volume through the master's API, and fills it through the gateway.
    pub fn write(master: SocketAddr, gateway: SocketAddr, cluster: &str, zone: &str) -> Self {
        let bucket = eventually("a volume", patience(), || {
            Bucket::create(master, gateway, cluster, zone, "photos")
        });
        eventually("a first write", patience(), || bucket.put("0", &content(0)));
        (1..COUNT).for_each(|number| bucket.put(&number.to_string(), &content(number)).unwrap());
        Self(bucket)
    }

    pub fn keep_writing(&self) -> Writer {
        Writer::start(self.0.clone())
    }

    pub fn write_again(&self) {
        eventually("another write", patience(), || {
            self.0.put("again", &content(COUNT - 1))
        });
    }

    pub fn assert_intact(&self) {
        for number in 0..COUNT {
            let read = eventually("an object", patience(), || self.0.get(&number.to_string()));
            assert!(read == content(number), "object {number} has changed");
        }
    }
}
