//! The mnemonics of all families.

use crate::memory::Access;

macro_rules! opcodes {
    ($($name:ident)*) => {
        /// An instruction's mnemonic, as NVIDIA's manual of binary utilities lists it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[expect(non_camel_case_types, reason = "these are NVIDIA's names")]
        pub enum Opcode { $($name),* }

        impl Opcode {
            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }
        }
    };
}

opcodes! {
    ACQBULK ARRIVES ATOM ATOMG ATOMS B2R BAR BGMMA BMMA BMOV BMSK BPT BRA BREAK BREV BRX BRXU BSSY
    BSYNC CALL CCTL CCTLL CGAERRBAR CREDUX CS2R CS2UR DADD DEPBAR DFMA DMMA DMUL DSETP ELECT
    ENDCOLLECTIVE ERRBAR EXIT F2F F2FP F2I F2IP FADD FADD2 FCHK FENCE FFMA FFMA2 FHADD FHFMA FLO
    FMNMX FMNMX3 FMUL FMUL2 FRND FSEL FSET FSETP FSWZADD HADD2 HFMA2 HGMMA HMMA HMNMX2 HMUL2 HSET2
    HSETP2 I2F I2FP I2I I2IP IABS IADD IADD3 IDP IGMMA IMAD IMMA IMNMX ISETP JMP JMX JMXU LD LDC
    LDCU LDG LDGDEPBAR LDGMC LDGSTS LDL LDS LDSM LDTM LEA LEPC LOP3 MATCH MEMBAR MOV MOVM MUFU
    NANOSLEEP NOP OMMA P2R PLOP3 PMTRIG POPC PREEXIT PRMT QGMMA QMMA QSPC R2P R2UR RED REDAS REDG
    REDUX RET RPCMOV S2R S2UR SEL SGXT SHF SHFL ST STAS STG STL STS STSM STTM SULD SURED SUST SYNCS
    TEX TLD TLD4 TXD TXQ UBLKCP UBLKPF UBLKRED UBMSK UBREV UCGABAR_ARV UCGABAR_WAIT UF2F UF2I UF2IP
    UFADD UFFMA UFLO UFMNMX UFMUL UFRND UFSEL UFSET UFSETP UGETNEXTWORKID UI2F UI2FP UI2I UI2IP
    UIABS UIADD3 UIMAD UIMNMX UISETP ULDC ULEA ULEPC ULOP3 UMOV UP2UR UPLOP3 UPOPC UPRMT UR2UP USEL
    USETMAXREG USETSHMSZ USGXT USHF UTCATOMSWS UTCBAR UTCCP UTCHMMA UTCIMMA UTCOMMA UTCQMMA UTCSHIFT
    UTMACCTL UTMACMDFLUSH UTMALDG UTMAPF UTMAREDG UTMASTG UVIADD UVIMNMX UVIRTCOUNT VABSDIFF
    VABSDIFF4 VHMNMX VIADD VIADDMNMX VIMNMX VIMNMX3 VOTE VOTEU WARPGROUP WARPSYNC YIELD
}

impl Opcode {
    /// How it reaches memory that the block's other warps can see, if it does. Transfers that report
    /// to an mbarrier are left out, since no program can use them without waiting.
    pub fn access(self) -> Option<Access> {
        use Opcode::*;
        match self {
            LD | LDG | LDS | LDSM | SULD => Some(Access::Read),
            ST | STG | STS | STSM | SUST | LDGSTS => Some(Access::Write),
            ATOM | ATOMG | ATOMS | RED | REDG | SURED => Some(Access::Atomic),
            _ => None,
        }
    }
}
